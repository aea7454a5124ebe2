package cluster

func (c *Cluster) startRetention() {}
