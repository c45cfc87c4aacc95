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

CUFS = Source("cufs", "chaofengc/Face-Sketch", "00dd8a1f313f95cbdd3b4ffd8b2b9b801dff601d", "Data/")
CUFS_SIZES = {"train": 88, "test": 100}
# Each checksum covers a folder's files, end to end in order of name.
CUFS_FOLDERS = {
    ("train", "photos"): "25c9a7461056f0a9f54795fb3ff32b479e60088fe640b57d1e244758967b91f9",
    ("train", "sketches"): "dc9e5e145356330e14514b7edfe6ff78fcbf6e4b090cac7b982c26b8a5df8e78",
    ("test", "photos"): "09be24fca68b590a4e3398500952cc1995f8f40901b511781d073b5054bad2bc",
    ("test", "sketches"): "9eca1469bd5f6ab0d77f07f292cabb0a13841e7b544d118efb1dbf8e1e2bbd42",
}

ZAPPOS = Source(
    "zappos",
    "stsievert/salmon",
    "3e92c9c6c364c0a15a6f344607324b8f83d914eb",
    "examples/zappos/_raw/",
)
ZAPPOS_FILES = {
    "cnn_feats.csv": "f35803c0c85e8bc7b28299d3f3c56d1a6f76160fbe9fc0e7f84504a8544c14a4",
    "deconflicted_triplets.csv": "c36e790fbea1f992e44237be15a90781ff7e1d7bb827170bcd7603eb9dcbd02f",
}

_MULTI30K = "multi30k/dataset", "a3d2e0d26b56f3846f66a952536ffed4e401d05a"
TRANSLATIONS = Source("multi30k/task1", *_MULTI30K, "data/task1/raw/")
CAPTIONS = Source("multi30k/task2", *_MULTI30K, "data/task2/raw/")
# Each checksum covers a language's files, end to end in the order that the loader reads them.
TRANSLATION_FILES = {
    "en": "b5fd6f8a3aaea3a30cb23f385f5e8649b47cf825b6580f98e1d75789a3be00c7",
    "de": "4bdd16707a89a1cb493b7c825f66310040b48a45bef3b2df3bbc4642bf471196",
}
CAPTION_FILES = {
    "en": "5578b199b4163bf3d7301aeb18136cc6e52033654d1111b13c48ec5a6f32a8b8",
    "de": "1a9bb724ca71d889ac16a1bd9a6fd56d5a914e6da3c3d33144d5adb1adfb34ec",
}
