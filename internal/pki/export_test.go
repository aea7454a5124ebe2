package pki

// The steps of Watch, for tests that do not wait for its ticks.
var (
	Reload = (*Credentials).reload
	Remind = (*Credentials).remind
)
