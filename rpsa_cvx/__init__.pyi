from .solution import Solution as Solution
from .supervision import attribute_triplets as attribute_triplets
from .supervision import neighbor_pairs as neighbor_pairs
from .supervision import neighbor_triplets as neighbor_triplets
from .supervision import random_triplets as random_triplets
from .triplets import Pairs as Pairs
from .triplets import Triplets as Triplets
from .views import Views as Views
