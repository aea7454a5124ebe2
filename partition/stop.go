package partition

// AfterStop calls f once the replica has failed or is being closed. Close waits for it.
func (r *Replica) AfterStop(f func()) {
	r.running.Go(func() {
		<-r.group.Done()
		f()
	})
}
