"""JSON itself: values, and pointers into them."""
