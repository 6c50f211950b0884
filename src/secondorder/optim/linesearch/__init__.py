"""Line searches, which choose the length of a step along a direction."""
