"""Not shipped: lets tools that read the three folders in place resolve their relative imports."""
