// Package users manages the users who log in with a password, through Kafka's SCRAM APIs.
// Passwords are salted and hashed here, so none is sent.
package users
