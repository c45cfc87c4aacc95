"""Views, labels and the supervision made from them: plain, checked data."""
