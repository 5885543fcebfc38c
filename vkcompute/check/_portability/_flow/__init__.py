"""What can be told of a shader's control flow and values without running it.

`graph` inlines the module into one function, `control` relates its blocks and puts its variables into SSA form, and
`values` works out how each value varies within a group, in the terms of `lanes`.
"""
