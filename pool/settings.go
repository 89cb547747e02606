package pool

// Config returns the pool's configuration, with its defaults filled in; those of
// its Spec are in [Pool.Info]. Its maps and slices must not be changed.
func (p *Pool) Config() Config { return p.config }
