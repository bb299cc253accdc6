package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errOtherCluster = errors.New("another cluster is the hub's member")

// member is what a hub has of one member. It also has the hub's state and all its accounts, since most checks need them.
type member struct {
	id       string
	state    *hub.State
	accounts []account.Account
	account  account.Account
}

func readMember(ctx context.Context, client *kube.Client, id string) (m *member, err error) {
	if !model.IsClusterID(id) {
		return nil, fmt.Errorf("%s is not a cluster ID: `kubectl clusterset members` lists them", model.Quote(id))
	}
	m = &member{id: id}
	m.state, err = hub.ReadState(ctx, client)
	if err != nil {
		return nil, err
	}
	m.accounts, err = account.All(ctx, client)
	m.account = account.Of(m.accounts, client.Namespace, id)
	return m, err
}

// checkOwn returns errOtherCluster if the hub's member of this ID is another cluster than the one that the command runs in.
func (m *member) checkOwn(ctx context.Context, t install.Target) error {
	claimed := []string{m.account.ClusterUID}
	if m.state.Members[m.id] != nil {
		claimed = append(claimed, m.state.Members[m.id].ClusterUID)
	}
	for _, uid := range slices.DeleteFunc(claimed, func(uid string) bool { return uid == "" }) {
		own, err := clusterUID(ctx, t)
		if err != nil {
			return err
		}
		if uid != own {
			return fmt.Errorf("%w %s", errOtherCluster, m.id)
		}
	}
	if m.state.HealthOf(m.id).Silent {
		return nil
	}
	// A cluster that was restored from the member's backup has the same UID, and only its controller can tell that it is a copy.
	controller, err := survey.ReadController(ctx, t)
	if controller.Seen.Fault == credential.IDTaken && controller.Seen.ClusterID == m.id {
		return fmt.Errorf("%w %s", errOtherCluster, m.id)
	}
	return err
}

// checkFree is checkOwn for a cluster that is about to join, with an error that says how to go on.
func (m *member) checkFree(ctx context.Context, t install.Target) error {
	err := m.checkOwn(ctx, t)
	if errors.Is(err, errOtherCluster) {
		const fix = "choose another ID or, if that cluster is gone for good, run `kubectl clusterset invite %s --replace` on the hub first"
		return fmt.Errorf("%w: "+fix, err, m.id)
	}
	return err
}

// isOthers reports, and warns, if the hub knows another cluster by this one's ID. The caller must then leave the hub alone. The client
// is nil if there is no hub.
func isOthers(ctx context.Context, t install.Target, client *kube.Client, id string) (bool, error) {
	if client == nil || id == "" {
		return false, nil
	}
	existing, err := readMember(ctx, client, id)
	if err == nil {
		err = existing.checkOwn(ctx, t)
	}
	if !errors.Is(err, errOtherCluster) {
		return false, err
	}
	t.Warn("leaving the hub alone, as %v", err)
	return true, nil
}

func planEndOfLedger(ctx context.Context, state *hub.State, id string) ([]plan.Change, error) {
	accounts, err := account.All(ctx, state.Client)
	if err != nil {
		return nil, err
	}
	var known []string
	for _, member := range accounts {
		known = append(known, member.ID)
	}
	return state.PlanEndOfLedger(ctx, id, known)
}

func departure(t install.Target, id string, timeout time.Duration) hub.Departure {
	return hub.Departure{ID: id, Timeout: timeout, OnUnread: func(silent []string) {
		t.Warn("that Lease stays for the silent members (%s); `forget %s` deletes it once they are back", strings.Join(silent, ", "), id)
	}}
}

func errNoLedger(client *kube.Client) error {
	const fix = "name the hub with --hub-context and --hub-namespace"
	return fmt.Errorf("no hub ledger in the %s namespace of %s: %s", client.Namespace, client.Host, fix)
}

func clusterUID(ctx context.Context, t install.Target) (string, error) {
	system, err := t.Cluster.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	return string(system.UID), err
}

// ownID returns the cluster's ID from its credential, its running controller or its Corefile, in that order. It is "" if none has one.
func ownID(ctx context.Context, t install.Target) (string, error) {
	if t.JoinedID() != "" {
		return t.JoinedID(), nil
	}
	controller, err := survey.ReadController(ctx, t)
	if err != nil || (controller.Leader != "" && controller.Seen.ClusterID != "") {
		return controller.Seen.ClusterID, err
	}
	installs, err := t.FindInstalls(ctx)
	return installs.Settings().ClusterID, err
}
