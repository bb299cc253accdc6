package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/allocator/footprint"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub/clusterstate"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// noticeTime is long enough for a controller to find that the hub has shut it out, or for the Lease of one that has died to lapse.
const noticeTime = 20 * time.Second

// Leave is one run of `leave`. Check must be called before the plans are made.
type Leave struct {
	install.Target
	// ClusterID may be "", and Check then finds it.
	ClusterID string
	// Timeout is how long to wait for the other members to drop this one.
	Timeout time.Duration

	controller survey.Controller
	// installed is true if some Corefile in the cluster has the plugin.
	installed bool
}

// Check refuses to go on in a cluster that is not that member, or whose plugin needs the hub.
func (l *Leave) Check(ctx context.Context) error {
	installs, err := l.FindInstalls(ctx)
	if err != nil {
		return err
	}
	if installs.Settings().Hub.Kubeconfig != "" {
		return fmt.Errorf("%s has the hub option, and its pods could not start without the credential: "+
			"first uninstall the chart, or change its allocate.mode", installs.Serving())
	}
	l.installed = installs.Serving() != nil
	known, err := ownID(ctx, l.Target)
	if err != nil {
		return err
	}
	l.controller, err = survey.ReadController(ctx, l.Target)
	known = cmp.Or(known, l.controller.Seen.ClusterID)
	l.ClusterID = strings.ToLower(cmp.Or(l.ClusterID, known))
	if known != "" && l.ClusterID != known {
		return fmt.Errorf("this cluster is %s: `kubectl clusterset forget` removes another member", known)
	}
	if err == nil && l.ClusterID == "" {
		return errors.New("nothing here says that this cluster is a member: if it is, pass --cluster-id and --hub-context")
	}
	return err
}

// PlanHubSide revokes the member's account, and takes the member off the hub. The client must have an operator's access there.
func (l *Leave) PlanHubSide(ctx context.Context, client *kube.Client) ([]plan.Change, error) {
	member, err := readMember(ctx, client, l.ClusterID)
	if err != nil {
		return nil, err
	}
	err = member.checkOwn(ctx, l.Target)
	if errors.Is(err, errOtherCluster) {
		return nil, fmt.Errorf("%w: pass --local-only, which leaves that one unharmed", err)
	}
	if err := cmp.Or(err, checkNotPrimary(member.state, l.ClusterID)); err != nil {
		return nil, err
	}
	revocation, err := revoke(ctx, l.Target, client, member.account)
	if err != nil {
		return nil, err
	}
	if len(revocation) == 0 && !member.state.HealthOf(l.ClusterID).Silent && l.controller.Leader != "" && !isShutOut(l.controller) {
		return nil, errors.New("the controller still runs, with access that this command cannot revoke: uninstall the chart first")
	}
	// The hub's addresses leave the imports, since the hub may give them to other services.
	held := footprint.New(l.Cluster)
	held.AddHolds(member.state, l.ClusterID)
	objects, err := survey.ListImports(ctx, l.Target)
	if err != nil && !kube.NotServed(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	endOfLedger, err := planEndOfLedger(ctx, member.state, l.ClusterID)
	leaving := member.state.PlanDeparture(departure(l.Target, l.ClusterID, l.Timeout))
	return slices.Concat(revocation, held.PlanRemoval(objects), endOfLedger, leaving), err
}

func isShutOut(controller survey.Controller) bool {
	return slices.Contains(
		[]credential.Fault{credential.Denied, credential.Revoked, credential.Expired, credential.Untrusted},
		controller.Seen.Fault,
	)
}

// PlanMemberSide removes what came from the other members.
// It deletes the Secret last, since that is how a second try finds the hub.
func (l *Leave) PlanMemberSide(ctx context.Context) (changes []plan.Change, err error) {
	others, othersErr := otherMembers(ctx, l.Cluster, l.ClusterID)
	properties, propertiesErr := l.planProperties(ctx)
	err = cmp.Or(othersErr, propertiesErr)
	if len(others) > 0 {
		object := "the imports and slices from " + strings.Join(others, ", ")
		changes = append(changes, plan.Change{Action: "remove", Object: object, Apply: l.dropOthers})
	}
	// A controller that still runs forgets the members and marks the exports by itself.
	if l.controller.Leader == "" && l.controller.Stored != nil && len(l.controller.Seen.Members) > 0 {
		object := "the members' states from " + describeState(l.controller)
		changes = append(changes, plan.Change{Action: "remove", Object: object, Apply: l.dropMembersStates})
	}
	if l.controller.HasRun && l.controller.Leader == "" && err == nil {
		var stopped []plan.Change
		stopped, err = planExportsStopped(ctx, l.Cluster)
		changes = append(changes, stopped...)
	}
	return slices.Concat(changes, properties, l.planSecrets()), err
}

func (l *Leave) planSecrets() (changes []plan.Change) {
	secret := l.HubSecret
	if secret == nil {
		return nil
	}
	for _, workload := range secret.MountedBy {
		if secret.Kind == credential.Federated {
			l.Warn("%s goes on trying the hub: afterwards uninstall the chart, or upgrade it with hub.server empty", workload)
		} else if secret.Object != nil {
			l.Warn("%s mounts the Secret: afterwards uninstall the chart, or upgrade it with hub.secretName empty", workload)
		}
	}
	isSame := func(a, b *corev1.Secret) bool { return a.UID == b.UID }
	for _, object := range slices.CompactFunc(kube.Present(secret.Own, secret.Object), isSame) {
		changes = append(
			changes,
			plan.Change{Action: "delete", Object: "Secret " + kube.KeyOf(object).String(), Apply: func(ctx context.Context) error {
				options := metav1.NewPreconditionDeleteOptions(string(object.UID))
				return kube.IgnoreGone(l.Cluster.CoreV1().Secrets(object.Namespace).Delete(ctx, object.Name, *options))
			}},
		)
	}
	return changes
}

func (l *Leave) dropMembersStates(ctx context.Context) error {
	return editState(ctx, l.Target, func(_ survey.Controller, data map[string]string) error {
		delete(data, clusterstate.StateKey)
		return nil
	})
}

// dropOthers waits until no controller here takes anything from the hub, since one that did would put it all back.
func (l *Leave) dropOthers(ctx context.Context) error {
	err := awaitController(ctx, l.Target, noticeTime, func(controller survey.Controller) (bool, error) {
		return controller.Leader == "" || isShutOut(controller), nil
	})
	if errors.Is(err, errTimedOut) {
		return errors.New("the controller still runs, and would put them back: uninstall the chart first")
	}
	if err != nil {
		return err
	}
	return dropImportsOfOthers(ctx, l.Cluster, l.ClusterID)
}
