// Package access decides who a client is and what it may do. It knows no socket and no protocol.
//
// A Policy is the cluster's users, rules and quotas at one version of the metadata, and never
// changes. A Guard checks passwords and requests against the newest Policy, and keeps the audit log.
// Operations, resources and the meaning of rules are those of Apache Kafka's ACLs.
package access
