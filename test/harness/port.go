package harness

// FreePort returns a port of loopback for a further listener of the server, which may stop and start again.
func (f *Fleet) FreePort() (int, error) { return f.ports.next() }
