"""What can be told of a model's file without TVM."""
