"""What the algorithms are written with: operations and their forms, the placing of inputs, and cases."""
