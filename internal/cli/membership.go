package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var errOtherCluster = errors.New("another cluster is the hub's member")

// membership is what a hub has of one member.
type membership struct {
	id       string
	stored   *survey.HubExports
	accounts []account.Account
	account  account.Account
	imported bool // some cluster has its exports
}

func readMembership(ctx context.Context, client *kube.Client, id string) (m *membership, err error) {
	if !model.IsClusterID(id) {
		return nil, fmt.Errorf("%s is not a cluster ID: `kubectl clusterset members` lists them", model.Quote(id))
	}
	m = &membership{id: id}
	m.stored, err = survey.ReadHubExports(ctx, client)
	if err != nil {
		return nil, err
	}
	m.accounts, err = account.All(ctx, client)
	m.account = account.Of(m.accounts, client.Namespace, id)
	return m, err
}

// checkOwn returns errOtherCluster unless the member may be the command's own cluster.
func (m *membership) checkOwn(ctx context.Context, s *session) error {
	claimed := []string{m.account.ClusterUID}
	if m.stored.Members[m.id] != nil {
		claimed = append(claimed, m.stored.Members[m.id].ClusterUID)
	}
	for _, uid := range slices.DeleteFunc(claimed, func(uid string) bool { return uid == "" }) {
		own, err := s.clusterUID(ctx)
		if err != nil {
			return err
		}
		if uid != own {
			return fmt.Errorf("%w %s", errOtherCluster, m.id)
		}
	}
	return nil
}

func (m *membership) planWithdrawal(s *session, timeout time.Duration) []plan.Change {
	changes := withdraw(m.stored, m.id, m.imported)
	if m.stored.Drains[m.id] != nil {
		changes = slices.Insert(changes, 0, deleteHubLease(m.stored.Client, hub.DrainName(m.id)))
	}
	if len(changes) == 0 && m.stored.Members[m.id] == nil {
		return nil
	}
	return append(changes, s.sweepDeparted(m.stored.Client, m.id, timeout))
}

func (s *session) clusterUID(ctx context.Context) (string, error) {
	system, err := s.Cluster.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	return string(system.UID), err
}

// ownID returns the ID that the cluster has joined with, or that its controller or its Corefile has, or "".
func (s *session) ownID(ctx context.Context) (string, error) {
	if s.JoinedID() != "" {
		return s.JoinedID(), nil
	}
	controller, err := survey.ReadController(ctx, s.Cluster)
	if err != nil || (controller.Leader != "" && controller.Seen.ClusterID != "") {
		return controller.Seen.ClusterID, err
	}
	installs, err := s.FindInstalls(ctx)
	return installs.Settings().ClusterID, err
}
