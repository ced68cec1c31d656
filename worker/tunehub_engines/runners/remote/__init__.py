"""A device on another machine: behind the worker's agent, or behind one of TVM's own servers.

Only what every tvm.rpc server offers is used, so both are reached by the same code.
"""
