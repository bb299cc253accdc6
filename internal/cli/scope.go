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

// checkNamespace refuses a -n that such a command would ignore. One that names the install's namespace or the hub's narrows nothing.
func (s *session) checkNamespace(ctx context.Context, o options) error {
	namespace := s.overrides.Context.Namespace
	if namespace == "" || !changesEveryNamespace(o) {
		return nil
	}
	if drain, isDrain := o.(*drainOptions); isDrain && len(drain.services) > 0 {
		return nil // it changes one service, which it names in full
	}
	ours, err := s.isOurNamespace(ctx, namespace)
	if err == nil && !ours {
		return fmt.Errorf("this command acts on every namespace, and cannot be limited to %s: leave out -n", model.Quote(namespace))
	}
	return err
}

func (s *session) isOurNamespace(ctx context.Context, namespace string) (bool, error) {
	if s.Hub == nil && s.HubSecret == nil && s.hubNamespace == "" { // -n then says where in this cluster the hub is
		hubs, err := membership.HubNamespaces(ctx, s.Cluster.In(namespace))
		if len(hubs) > 0 || err != nil {
			return true, err
		}
	}
	switch {
	case namespace == metav1.NamespaceDefault: // it has users' services, whatever else it has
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
	if isJoin { // For `join`, -n names the namespace that the chart is, or will be, installed in.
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
