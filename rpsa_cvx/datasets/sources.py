"""Where each published data set is, and the SHA-256 of its files."""

from rpsa_cvx.datasets.download import Source

WIKIPEDIA = Source(
    "wikipedia",
    "emanuetre/crossmodal",
    "40db7f5338a150ef8feff2787f4bb8b3df809355",
    "wikipedia_info/",
)
WIKIPEDIA_FILES = [
    ("categories.list", "4929f3ee00e9de9ffe11f9ab18fc8919b0f6182cc801309409df2f2d05e2b0f5"),
    ("raw_features.mat", "ca628f765a69575e168ab29eb97f5ade12fadf47b31de1328c7ff631c7f225ae"),
    (
        "testset_txt_img_cat.list",
        "ec3123ee31cc89dd95fbeb23eb73b2ecfd1d8909bba863723471aad99408c1eb",
    ),
    (
        "trainset_txt_img_cat.list",
        "30c1ba8afbe90da5986de9b12496b6dd2e4680d3876b79ab7aae2e437d5819a3",
    ),
]

MFEAT = Source(
    "mfeat", "zskong/Multi-view-data", "7e06a445cc6867cf1c6574b0d49e461eceac404a", "data/"
)
MFEAT_FILE = ("handwritten.mat", "4f3a2e66292dce4cee3f1627c92c789cedaf05b7d6b831edb12ced9065a067d6")

PUBFIG = Source(
    "pubfig",
    "jellis505/reproducingcodes",
    "07de6095470dfca62e4b6ce66575395801b34b65",
    "DATA/pubfig/",
)
PUBFIG_FILE = ("data.mat", "601bd9b6a46e5fd039c74daa731bd114d2e28d3ae6b9d1950667a0d5cba2e76d")

REUTERS = Source(
    "reuters1200",
    "ChuanbinZhang/Multi-view-datasets",
    "03ead31e6538322e4e0701c3c28a01595c1a015d",
    "",
)
REUTERS_FILE = (
    "Reuters-1200.mat",
    "cf549b72a66d7418a639a940899993c052bab9ec868fd493451cf85cd0d81d14",
)

FACES = Source(
    "cmu_faces",
    "qiaofengmarco/Artificial-Intelligence",
    "77e9bc69c80ceaafc94f7141fcae8286add4ea17",
    "Lab1-Artificial Neural Network/Face Recognition/faces/",
)
# Each checksum covers all of a subject's files, end to end in order of name.
FACES_BY_SUBJECT = {
    "an2i": "007a43428e75ff453fd3a95812337f582cdabdfe4ce0565d5335973cf9d138a4",
    "at33": "246b8872dddc0474667553782db1d699fa0439e6dc34daab074fa3a878f86f5b",
    "boland": "955e332b5b2284b5541fe909cb98b517cc052913bf77a5e23df5d0803c3715b7",
    "bpm": "81c826d232d17eeee5105bebb0e864f41324b71a81c545b10b83b835e5b65c47",
    "ch4f": "543c7c0f8eb72d09e3c23d1f96624270f14b37a59562cbdbfffba08cf44ad195",
    "cheyer": "c170dc7ec986955ec364aec4294fd914d4cd897e4e3e16fac7e554255ca7dbe7",
    "choon": "f86701f50adf4ff4ad3c2b0965c698e478447cbe10aa322afc411c3c351fdc46",
    "danieln": "8bab2317d8bee036004adad0892a875925278788780b663e8fbce14c3734ddc8",
    "glickman": "11129032a5c3af6742f72b15c10dc9d83ad8c041e9659f01c3207baa75fed5ca",
    "karyadi": "38cd0c937a3136495d34b38ebce6a1cbe5e958fc32a07c7cf75e2b5b6c7a909a",
    "kawamura": "8e070af7253fe0ecb74e5c98038fae75490a01e20ea506498dab6f99efdec973",
    "kk49": "453c336bf56de989746ec359b02880f562664b49745347a27e49d30f7c59acef",
    "megak": "ad1f2084c658f5c7745b58a7f5d5740463f4f29e339f63cc6d865edc53bb77fd",
    "mitchell": "acde6b1d55575ea626f5af358de62829fbe38c8bf8886f1994efeda184dadc35",
    "night": "7ac4d7c3df0279edc7245fb712ba41ab66ecc1b95b66c89e079fbc54efd80386",
    "phoebe": "297c3f81cef7f09b9ce5a17d3a45cca709e4bba6233b733a58251fe1966b8ee0",
    "saavik": "3a4ade0be9ef39744f1a92512168426802b87e57b7236595d591a673d2d1e7e7",
    "steffi": "3d0c082d9cfe9ab622541ed17076e30c1ca9a7a9938a32eb45ac24bf1e7ba9a9",
    "sz24": "8863aa878f0e5ef0eaf1dc19b0417fedd13ad338059641056ee6450e22afed1b",
    "tammo": "159e5fbb1433aa1c1deda1570cacdf43ddb0dd0f7e27e4a53ae62afa5ecf1024",
}
# Of the 640 combinations of subject, pose, expression and eyes, these have no image.
FACES_ABSENT = {
    "choon_left_angry_sunglasses",
    "danieln_straight_happy_sunglasses",
    "glickman_right_sad_open",
    "glickman_straight_angry_open",
    "karyadi_right_happy_sunglasses",
    "kawamura_up_happy_open",
    "megak_straight_sad_sunglasses",
    "megak_up_sad_sunglasses",
    "mitchell_right_angry_sunglasses",
    "mitchell_straight_angry_open",
    "mitchell_up_happy_sunglasses",
    "mitchell_up_neutral_sunglasses",
    "phoebe_left_angry_open",
    "sz24_left_neutral_sunglasses",
    "tammo_right_happy_open",
    "tammo_right_sad_open",
}
