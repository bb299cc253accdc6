// Command kubectl-clusterset is the operator's tool. On the PATH, it runs as `kubectl clusterset`.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/clusterset/clusterset/internal/cli"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // the logins that kubectl has
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	code := cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
