package backend

// Follow makes the Pool log in as another one now does.
func (p *Pool) Follow(other *Pool) {
	t := other.target.Load()
	p.Use(t.config, t.tls)
}
