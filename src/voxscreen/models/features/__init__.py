"""What the network and the linear heads read of a segment."""
