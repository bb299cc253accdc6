package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// changesEveryNamespace reports whether a command is one that -n cannot narrow.
func changesEveryNamespace(o options) bool {
	switch o.(type) {
	case *adoptOptions, *drainOptions, *forgetOptions, *inviteOptions, *leaveOptions, *enableOptions, *pruneOptions, *uninstallOptions,
		*takeOverOptions:
		return true
	}
	return false
}

// checkNamespace refuses -n for a command that would ignore it and change every namespace. It allows a -n that names the install's
// namespace or the hub's, as nobody expects that to narrow the command.
func (s *session) checkNamespace(ctx context.Context, o options) error {
	namespace := s.overrides.Context.Namespace
	if namespace == "" || !changesEveryNamespace(o) {
		return nil
	}
	if drain, isDrain := o.(*drainOptions); isDrain && len(drain.services) > 0 {
		// With --service, a drain changes only the services that it names.
		return nil
	}
	ours, err := s.isOurNamespace(ctx, namespace)
	if err == nil && !ours {
		return fmt.Errorf("this command acts on every namespace, and cannot be limited to %s: leave out -n", model.Quote(namespace))
	}
	return err
}

func (s *session) isOurNamespace(ctx context.Context, namespace string) (bool, error) {
	// If nothing else names a hub, -n may say where in this cluster the hub is.
	if s.Hub == nil && s.HubSecret == nil && s.hubNamespace == "" {
		hubs, err := membership.HubNamespaces(ctx, s.Cluster.In(namespace))
		if len(hubs) > 0 || err != nil {
			return true, err
		}
	}
	switch {
	case namespace == metav1.NamespaceDefault:
		// The namespace default holds users' services even if the install is there too.
		return false, nil
	case namespace == install.DefaultNamespace, s.Hub != nil && s.Hub.Namespace == namespace:
		return true, nil
	case s.HubSecret != nil && s.HubSecret.Key.Namespace == namespace:
		return true, nil
	}
	location, err := s.Locate(ctx)
	return location.Has(namespace) || namespace == metav1.NamespaceSystem, err
}

// prepareLocator has a command that changes the install say which one it has found, before it shows its changes.
func (s *session) prepareLocator(o options) {
	_, isJoin := o.(*joinOptions)
	// For `join`, -n names the namespace that the chart is, or will be, installed in.
	if isJoin {
		s.InstallNamespace = cmp.Or(s.InstallNamespace, s.overrides.Context.Namespace)
	}
	if isJoin || changesEveryNamespace(o) {
		var once sync.Once
		s.Located = func(location install.Location) {
			once.Do(func() {
				s.out.Remark("Using the install in the namespace %s.", strings.Join(location.Namespaces, ", and in "))
			})
		}
	}
}
