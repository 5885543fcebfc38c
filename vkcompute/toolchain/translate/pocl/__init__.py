"""The shapes of OpenCL C that PoCL compiles rightly.

PoCL runs a group on one CPU thread. Its compiler cuts a kernel at each barrier and puts a loop over the invocations
round each piece. That step has three faults:

1. After a barrier in a branch or a loop, it can send every invocation the way of the first, past a `return`, `break` or
   `continue` that only some should take. Where that happens depends on what its optimizer has made of the code.
2. It keeps one copy for the whole group of a variable that it takes to be alike in all invocations, and misjudges that
   where they leave a loop at different turns.
3. PoCL 6.0 aborts the process on many kernels that branch.

It leaves alone a function that is not inlined, waits at no barrier and does not ask which invocation runs it. So
`dialects.choose` gives a shader one of three shapes:

- Direct, if every invocation passes each barrier exactly once, which rules out the first fault. Against the second,
  each outermost branch and loop is guarded by a test that is always true but depends on the invocation: under such a
  test PoCL takes nothing to be alike in all. Where it is safe this shape is kept, because PoCL vectorizes it best.
- Serial, for any other barriers. PoCL sees none of them. One invocation runs the whole group, in loops that the
  translator writes (`kernels.serial`), and a barrier is a pause from which a function is resumed (`resumable`).
- Apart, for PoCL 6 and a shader with no barrier or shared memory. The kernel only reads the ids and calls the shader
  (`kernels.apart`). All other shaders are serial there.
"""
