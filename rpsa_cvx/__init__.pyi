from .solution import Solution as Solution
from .triplets import Pairs as Pairs
from .triplets import Triplets as Triplets
from .views import Views as Views
