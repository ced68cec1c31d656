"""The only code that imports TVM. It runs inside a toolchain, and talks to the worker in JSON.

Of the rest of TuneHub it may use only `tunehub_apply`. An engine is a package here with a module
`calls`, whose class `Calls` does what `protocol.EngineCalls` describes.
"""
