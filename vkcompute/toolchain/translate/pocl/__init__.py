"""The shapes of OpenCL C that PoCL compiles rightly.

PoCL runs a group on one CPU thread. Its compiler cuts a kernel at each barrier and puts a loop over the invocations
round each piece. That step has three faults:

1. After a barrier in a branch or a loop, it can send every invocation the way of the first, past a `return`, `break` or
   `continue` that only some should take. Where that happens depends on what its optimizer has made of the code.
2. It keeps one copy for the whole group of a variable that it takes to be alike in all invocations, and misjudges that
   where they leave a loop at different turns.
3. Versions after 3 miscompile other kernels too, some without a barrier, and 6.0 aborts the process on many.

It leaves alone a function that is not inlined, waits at no barrier and does not ask which invocation runs it. So
the passes of `dialects` give a shader's tree one of two shapes:

- Serial. One invocation runs the whole group in such a function, in loops that the translator writes (`serial`). A
  barrier is a pause from which the shader is resumed (`resumable`), so PoCL sees none and no fault can strike.
- Direct, which PoCL can vectorize better. This is only for PoCL 3, and for a shader in which every invocation passes
  each barrier exactly once, which rules out the first fault. Against the second, each outermost branch and loop is
  guarded by a test that is always true but depends on the invocation: under it PoCL takes nothing to be alike in all.
"""
