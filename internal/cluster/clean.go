package cluster

func (c *Cluster) startCleaner() {}
