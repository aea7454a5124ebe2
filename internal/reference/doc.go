// Package reference writes what the code knows about the programs' commands, flags and settings:
// as pages of the manual, as manual pages, as completion scripts and as a configuration file.
// No program imports it. `make docs` and `make dist` use it.
package reference
