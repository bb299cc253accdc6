package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"
)

// findHub connects to the hub that the flags name, or else to the one that the install names. If that hub does not answer, findHub sets
// HubErr and returns nil, since many commands can do without it.
func (s *session) findHub(ctx context.Context) (err error) {
	// With -w, the previous round has left a client open.
	if s.Hub != nil {
		s.Hub.Close()
	}
	s.Hub, s.HubErr = nil, nil
	finding := ctx
	// With a named hub, a command may do without this cluster, which can be dead.
	if s.hubIsNamed() {
		var cancel context.CancelFunc
		finding, cancel = context.WithTimeout(ctx, install.OptionalTimeout)
		defer cancel()
	}
	s.HubSecret, err = s.FindHubSecret(finding)
	if err != nil && !s.hubIsNamed() {
		return err
	}
	client, err := s.dialHub()
	switch {
	case err != nil && s.hubIsNamed():
		return fmt.Errorf("the hub: %w", err)
	case err != nil:
		s.HubErr = fmt.Errorf("cannot use the hub that the install names: %w", err)
	case client != nil:
		s.Hub, err = s.enterHub(ctx, client)
		if err != nil {
			s.Hub = nil
			s.HubErr = fmt.Errorf("cannot use the hub at %s: %w", client.Host, err)
		}
	}
	return nil
}

// enterHub returns a client for the hub's namespace, and checks that the namespace can be read.
func (s *session) enterHub(ctx context.Context, client *kube.Client) (*kube.Client, error) {
	switch {
	case s.hubNamespace != "":
		client = client.In(s.hubNamespace)
	case s.isInstalledHub(client.Host):
		client = client.In(cmp.Or(s.HubSecret.Namespace, s.HubSecret.Key.Namespace))
	default:
		// Probe comes first because it has a short timeout, which the search for the namespace lacks.
		err := credential.Probe(ctx, client)
		if err == nil || apierrors.IsForbidden(err) {
			client, err = inHubNamespace(ctx, client)
		}
		if err != nil {
			return nil, err
		}
	}
	return client, credential.Probe(ctx, client)
}

func (s *session) hubIsNamed() bool { return s.hubTarget != kube.Target{} }

func (s *session) isInstalledHub(server string) bool {
	return s.HubSecret != nil && server != "" && (server == s.HubSecret.Server || server == s.HubSecret.OperatorServer)
}

// dialHub returns nil if no hub is known. It prefers one of the operator's contexts to the member's token. It never sends the operator's
// credential to an address that it has read from the cluster.
func (s *session) dialHub() (client *kube.Client, err error) {
	// A cluster that is its own hub keeps its client, so that flags such as --token hold for the hub too.
	if !s.hubIsNamed() && s.isInstalledHub(s.Cluster.Host) {
		s.hubConfig = s.Config
		return s.Cluster, nil
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: s.hubTarget.Context}
	if !s.hubIsNamed() {
		overrides.CurrentContext = s.contextOfInstalledHub()
	}
	// --as holds on the hub too. Otherwise the command could do there what the impersonated user may not.
	overrides.AuthInfo.Impersonate = s.overrides.AuthInfo.Impersonate
	overrides.AuthInfo.ImpersonateUID = s.overrides.AuthInfo.ImpersonateUID
	overrides.AuthInfo.ImpersonateGroups = s.overrides.AuthInfo.ImpersonateGroups
	if s.hubIsNamed() || overrides.CurrentContext != "" {
		client, s.hubConfig, err = dial(cmp.Or(s.hubTarget.Kubeconfig, s.kubeconfig), overrides)
		return client, err
	}
	if s.HubSecret == nil || s.HubSecret.Token == "" {
		return nil, nil
	}
	return s.HubSecret.Dial()
}

// contextOfInstalledHub returns one of the operator's contexts for the server that the install uses, or "".
func (s *session) contextOfInstalledHub() string {
	file, err := loadConfig(s.kubeconfig, &s.overrides).RawConfig()
	if err != nil {
		return ""
	}
	current := cmp.Or(s.overrides.CurrentContext, file.CurrentContext)
	for _, name := range append([]string{current}, slices.Sorted(maps.Keys(file.Contexts))...) {
		if file.Contexts[name] == nil {
			continue
		}
		cluster := file.Clusters[file.Contexts[name].Cluster]
		if cluster != nil && s.isInstalledHub(cluster.Server) {
			return name
		}
	}
	return ""
}

// inHubNamespace returns a client for the hub's namespace, if the given client's context names none and its cluster has just one hub.
func inHubNamespace(ctx context.Context, client *kube.Client) (*kube.Client, error) {
	if client.Namespace != corev1.NamespaceDefault {
		return client, nil
	}
	namespaces, err := membership.HubNamespaces(ctx, client.In(""))
	if len(namespaces) == 1 {
		client = client.In(namespaces[0])
	}
	return client, err
}

// requireHub returns the hub, which is this cluster if nothing names another.
func (s *session) requireHub(ctx context.Context) (*kube.Client, error) {
	if s.Hub != nil || s.HubErr != nil {
		return s.Hub, s.HubErr
	}
	if s.HubSecret != nil {
		return nil, fmt.Errorf("cannot tell the hub from the Secret %s: name it with --hub-context", s.HubSecret.Key)
	}
	s.hubConfig = s.Config
	namespace := cmp.Or(s.hubNamespace, s.overrides.Context.Namespace)
	if namespace != "" {
		return s.Cluster.In(namespace), nil
	}
	return inHubNamespace(ctx, s.Cluster)
}

// administerHub is requireHub for a command that needs more access than a member's own token has.
func (s *session) administerHub(ctx context.Context) (*kube.Client, error) {
	client, err := s.requireHub(ctx)
	if s.hubConfig == nil && s.HubSecret != nil && s.HubSecret.Server != "" {
		const fix = "this takes an operator's access to the hub, and no context is for %s: pass --hub-context or --hub-kubeconfig"
		return nil, errors.Join(err, fmt.Errorf(fix, s.HubSecret.Server))
	}
	return client, err
}
