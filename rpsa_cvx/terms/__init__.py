"""The terms of a formulation: losses, regularisers and constraints."""
