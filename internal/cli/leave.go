package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/allocator/footprint"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/controller/imports"
	"github.com/clusterset/clusterset/internal/hub/credential"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

const (
	// noticeTime is enough for a controller to find that it is shut out, or for the Lease of one that has died to lapse.
	noticeTime = 20 * time.Second
	pollEvery  = 250 * time.Millisecond
)

// leaving is one run of `leave`.
type leaving struct {
	*session
	clusterID  string
	controller survey.Controller
	timeout    time.Duration
}

type leaveOptions struct {
	clusterID string
	localOnly bool
	timeout   time.Duration
	consent   plan.Consent
}

func (o *leaveOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.clusterID, "cluster-id", "", "This cluster's ID, if neither the install nor its credential has it any longer")
	flags.BoolVar(&o.localOnly, "local-only", false, "Leave the hub alone, as it is gone or has forgotten this cluster")
	addTimeoutFlag(flags, &o.timeout)
	o.consent.AddFlags(flags)
}

func (*leaveOptions) Validate([]string) error { return nil }

func (o *leaveOptions) Run(ctx context.Context, s *session) error {
	l := &leaving{session: s, clusterID: strings.ToLower(o.clusterID), timeout: o.timeout}
	if err := l.check(ctx); err != nil {
		return err
	}
	var onHub []plan.Change
	if !o.localOnly {
		var err error
		onHub, err = l.planHubSide(ctx)
		if err != nil {
			return err
		}
	}
	here, err := l.planMemberSide(ctx)
	if err != nil {
		return err
	}
	return o.consent.CarryOut(ctx, s.out, slices.Concat(onHub, here))
}

func (l *leaving) check(ctx context.Context) error {
	installs, err := l.FindInstalls(ctx)
	if err != nil {
		return err
	}
	if installs.Settings().Hub.Kubeconfig != "" {
		return fmt.Errorf("%s has the hub option, and its pods could not start without the credential: "+
			"first uninstall the chart, or change its allocate.mode", installs.Serving())
	}
	known, err := l.ownID(ctx)
	if err != nil {
		return err
	}
	l.controller, err = survey.ReadController(ctx, l.Cluster)
	known = cmp.Or(known, l.controller.Seen.ClusterID)
	l.clusterID = cmp.Or(l.clusterID, known)
	if known != "" && l.clusterID != known {
		return fmt.Errorf("this cluster is %s: `kubectl clusterset forget` removes another member", known)
	}
	if err == nil && l.clusterID == "" {
		return errors.New("nothing here says that this cluster is a member: if it is, pass --cluster-id and --hub-context")
	}
	return err
}

func (l *leaving) planHubSide(ctx context.Context) (_ []plan.Change, err error) {
	l.Hub, err = l.administerHub(ctx)
	if err != nil {
		return nil, errors.Join(err, errors.New("--local-only leaves without the hub"))
	}
	member, err := readMembership(ctx, l.Hub, l.clusterID)
	if err != nil {
		return nil, err
	}
	err = member.checkOwn(ctx, l.session)
	if errors.Is(err, errOtherCluster) {
		return nil, fmt.Errorf("%w: pass --local-only, which leaves that one unharmed", err)
	}
	if err != nil {
		return nil, err
	}
	revocation, err := l.revoke(ctx, l.Hub, member.account)
	if err != nil {
		return nil, err
	}
	if len(revocation) == 0 && !member.state.StandingOf(l.clusterID).Silent && l.controller.Leader != "" && !isShutOut(l.controller) {
		return nil, errors.New("the controller still runs, with access that this command cannot revoke: uninstall the chart first")
	}
	// The hub's addresses leave the imports, since the hub may give them to other services.
	held := footprint.New(l.Cluster)
	held.AddHolds(member.state, l.clusterID)
	objects, err := survey.ListImports(ctx, l.Target)
	if err != nil && !kube.NotServed(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	endOfLedger, err := member.state.PlanEndOfLedger(ctx, l.clusterID)
	departure := member.state.PlanDeparture(l.departure(l.clusterID, l.timeout))
	return slices.Concat(revocation, held.PlanRemoval(objects), endOfLedger, departure), err
}

func isShutOut(controller survey.Controller) bool {
	return slices.Contains([]credential.Fault{credential.Denied, credential.Revoked, credential.Expired}, controller.Seen.Fault)
}

// planMemberSide deletes the Secret last, since it is how a second try finds the hub.
func (l *leaving) planMemberSide(ctx context.Context) (changes []plan.Change, err error) {
	others, err := imports.OtherMembers(ctx, l.Cluster, l.clusterID)
	if len(others) > 0 {
		object := "the imports and slices from " + strings.Join(others, ", ")
		changes = append(changes, plan.Change{Action: "remove", Object: object, Apply: l.dropOthers})
	}
	if l.controller.Leader == "" && len(l.controller.Seen.Members) > 0 { // one that runs forgets them by itself
		lease := l.controller.Namespace + "/" + marks.ControllerLease
		changes = append(changes, plan.Change{Action: "remove", Object: "the members' states from Lease " + lease, Apply: l.dropHandover})
	}
	secret := l.HubSecret
	if secret == nil || secret.Object == nil {
		return changes, err
	}
	for _, workload := range secret.MountedBy {
		l.out.Warn("%s mounts the Secret: afterwards uninstall the chart, or upgrade it with hub.secretName empty", workload)
	}
	return append(changes, plan.Change{Action: "delete", Object: "Secret " + secret.Key.String(), Apply: func(ctx context.Context) error {
		options := metav1.NewPreconditionDeleteOptions(string(secret.Object.UID))
		return l.Cluster.CoreV1().Secrets(secret.Key.Namespace).Delete(ctx, secret.Key.Name, *options)
	}}), err
}

func (l *leaving) dropHandover(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, marks.Handover)
	leases := l.Cluster.CoordinationV1().Leases(l.controller.Namespace)
	_, err := leases.Patch(ctx, marks.ControllerLease, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// dropOthers waits until no controller here takes anything from the hub, since one that did would put it all back.
func (l *leaving) dropOthers(ctx context.Context) error {
	for deadline := time.Now().Add(noticeTime); ; {
		controller, err := survey.ReadController(ctx, l.Cluster)
		if err != nil {
			return err
		}
		if controller.Leader == "" || isShutOut(controller) {
			break
		}
		if time.Now().After(deadline) {
			return errors.New("the controller still runs, and would put them back: uninstall the chart first")
		}
		if !run.Sleep(ctx, pollEvery) {
			return ctx.Err()
		}
	}
	return retry.OnError(retry.DefaultBackoff, kube.LostRace, func() error { return imports.DropOthers(ctx, l.Cluster, l.clusterID) })
}
