"""Full-batch optimisers: objectives, directions, line searches and the loops that join them."""
