package cluster

type scrubs struct{}

func (c *Cluster) startScrubs() {}
