"""The training step of Chapter 5's residual networks, compiled for the CPU at hand.

``vectors`` turns Python functions into machine code with LLVM, ``fourier`` has the transforms,
``products`` applies the kernels, and ``passes`` joins them into the forward and the backward pass.
``training`` holds the weights and RMSprop, in NumPy, and is what the studies use. The Keras model
in ``models.residual`` is the reference for all of it.
"""
