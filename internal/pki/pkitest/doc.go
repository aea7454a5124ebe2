// Package pkitest makes certificates for tests, and collects what is logged of them.
package pkitest
