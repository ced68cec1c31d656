"""The only code that imports TVM. It runs inside a toolchain, and talks to the worker in JSON.

It may use the standard library, NumPy and TVM, and nothing else of TuneHub. An engine is a package
here with a module `calls`, whose class `Calls` does what `protocol.EngineCalls` describes.
"""
