"""What every running TuneHub needs: settings, log lines and a connection. Core's only I/O."""
