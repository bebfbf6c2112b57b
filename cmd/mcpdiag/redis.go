package main

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpdiag/mcpdiag/internal/probe"
	"github.com/mcpdiag/mcpdiag/internal/rediswatch"
)

type redisFlags struct {
	urls []string
	ca   string
}

// registerRedis adds --redis to the probe command.
func registerRedis(cmd *cobra.Command, config *probe.Config) {
	var f redisFlags
	cmd.Flags().StringArrayVar(&f.urls, "redis", nil,
		"watch the server's Redis at this `URL` or env:VARIABLE, once for each node; the password may be in "+rediswatch.PasswordVariable)
	cmd.Flags().StringVar(&f.ca, "redis-ca", "", "trust the certificates in this PEM `FILE` for rediss:// URLs")
	cmd.PreRunE = func(*cobra.Command, []string) error { return f.apply(config) }
}

func (f *redisFlags) apply(config *probe.Config) error {
	if len(f.urls) == 0 {
		if f.ca != "" {
			return errors.New("--redis-ca needs --redis")
		}
		return nil
	}
	roots, err := f.roots()
	if err != nil {
		return err
	}
	watch := rediswatch.Config{Password: os.Getenv(rediswatch.PasswordVariable), Roots: roots, Timeout: cmp.Or(config.Timeout, probe.DefaultTimeout)}
	for i, url := range f.urls {
		if variable, found := strings.CutPrefix(url, "env:"); found {
			url = os.Getenv(variable)
		}
		if url == "" {
			return fmt.Errorf("--redis number %d: it is empty, or its environment variable is not set", i+1)
		}
		watch.URLs = append(watch.URLs, url)
	}
	watcher, err := rediswatch.New(watch)
	if err != nil {
		return err
	}
	config.Watcher = watcher
	refuseSuspension()
	return nil
}

func (f *redisFlags) roots() (*x509.CertPool, error) {
	if f.ca == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(f.ca)
	if err != nil {
		return nil, fmt.Errorf("--redis-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--redis-ca: %s holds no PEM certificate", f.ca)
	}
	return roots, nil
}
