package rewrite

// Obstacle returns what keeps the plan's shape from merging whatever its values are.
func (p *Plan) Obstacle() Reason { return p.reason }
