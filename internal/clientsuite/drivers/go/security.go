package main

import (
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"
)

var (
	mechanism = os.Getenv("HIGHWATER_SASL_MECHANISM")
	user      = os.Getenv("HIGHWATER_SASL_USER")
	password  = os.Getenv("HIGHWATER_SASL_PASSWORD")
)

// tlsConfig returns nil for plain text.
func tlsConfig() *tls.Config {
	path := os.Getenv("HIGHWATER_TLS_CA")
	if path == "" {
		return nil
	}
	ca, err := os.ReadFile(path)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(ca) {
		log.Fatalf("no CA in %s: %v", path, err)
	}
	if path := os.Getenv("HIGHWATER_TLS_CERT"); path != "" {
		own, err := tls.LoadX509KeyPair(path, os.Getenv("HIGHWATER_TLS_KEY"))
		if err != nil {
			log.Fatal(err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config
}
