package fleet

// Reconfigured returns a channel that the next Configure closes. Call it before reading the members.
func (f *Fleet) Reconfigured() <-chan struct{} { return f.reconfigured.Changed() }
