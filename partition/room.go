package partition

// Cramped reports whether the replica last found no room for the next part of its leader's archive.
func (r *Replica) Cramped() bool { return r.cramped.Load() }
