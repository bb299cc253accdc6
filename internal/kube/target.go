package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/kube/run"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// ErrNotInCluster says that the zero Target was asked for outside a pod.
var ErrNotInCluster = errors.New("not running in a cluster")

// Target names a cluster. The zero Target is the one that the process runs in.
type Target struct {
	Kubeconfig string
	Context    string
}

// Amendment is given a kubeconfig as it was read, and returns the one to use.
// If it fails, a running client keeps the credentials that it has.
type Amendment func(*clientcmdapi.Config) (*clientcmdapi.Config, error)

// source is where a client reads its address and its credentials from, at first and at each renewal. amend may be nil.
type source struct {
	Target
	amend Amendment
}

// resolve reads the target's credentials, and the namespace for the Lease and hub objects.
//
// It clears the config's file names. Otherwise client-go would read those files again later, and could
// send this server the credentials of another that the kubeconfig names by then.
func (t source) resolve() (config *rest.Config, namespace string, err error) {
	config, namespace, err = t.read()
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return nil, "", err
	}
	config.BearerTokenFile = ""
	config.CAFile = ""
	config.CertFile = ""
	config.KeyFile = ""
	return config, namespace, nil
}

func (t source) read() (config *rest.Config, namespace string, err error) {
	if t.Kubeconfig == "" {
		config, err = rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			err = ErrNotInCluster
		}
		return config, podNamespace(), err
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: t.Kubeconfig}).Load()
	if err == nil && t.amend != nil {
		file, err = t.amend(file)
	}
	if err != nil {
		return nil, "", err
	}
	name := cmp.Or(t.Context, file.CurrentContext)
	context, found := file.Contexts[name]
	if !found {
		return nil, "", fmt.Errorf("kubeconfig %q has no context %q: name one of its contexts after the file", t.Kubeconfig, name)
	}
	config, err = clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, "", fmt.Errorf("kubeconfig %q: %w", t.Kubeconfig, err)
	}
	return config, cmp.Or(context.Namespace, podNamespace()), nil
}

func podNamespace() string {
	// The file is absent outside a pod.
	content, _ := os.ReadFile(podNamespaceFile)
	return cmp.Or(strings.TrimSpace(string(content)), "default")
}

// ErrMoved is the cause with which Following ends a call.
var ErrMoved = errors.New("the kubeconfig names another server or namespace")

// Following calls work with a client from Connect, until ctx ends. If the kubeconfig comes to name another server or namespace, it
// cancels that call and makes another with a new client, because nothing that was cached is true of the new place.
func Following(ctx context.Context, client *Client, log logs.Logger, work func(context.Context, *Client)) {
	client = cmp.Or(client.successor(), client)
	for ctx.Err() == nil {
		var next *Client
		var hasMoved wait.ConditionWithContextFunc = func(context.Context) (bool, error) {
			next = client.successor()
			return next != nil, nil
		}
		working, stop := context.WithCancelCause(ctx)
		run.Together(working, func(ctx context.Context) { work(ctx, client) }, func(ctx context.Context) {
			if wait.PollUntilContextCancel(ctx, renewInterval, false, hasMoved) == nil {
				stop(ErrMoved)
			}
		})
		stop(nil)
		client.Close()
		if next != nil {
			client = next
			log.Infof("The kubeconfig %s now names the %s namespace of %s; moving there", client.source.Kubeconfig, client.Namespace, client.Host)
		}
	}
}

// successor returns a new client if the kubeconfig now names another server or namespace.
// It returns nil if not, or if the file cannot be read.
func (c *Client) successor() *Client {
	config, namespace, err := c.source.resolve()
	if err != nil || (config.Host == c.Host && namespace == c.Namespace) {
		return nil
	}
	next, _ := c.source.connect()
	return next
}
