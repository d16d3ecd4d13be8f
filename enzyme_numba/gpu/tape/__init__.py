"""Records a host loop of launches and copies, and plays it backwards."""
