package membership

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/mcs-api/config/crd"
	"sigs.k8s.io/yaml"
)

// Join is one run of `join` by an operator who has both clusters. Plan fills in an ID that is "".
type Join struct{ Admission }

// Plan returns the changes on the hub and in the member, and the Secret that gets the credential.
func (j *Join) Plan(ctx context.Context) ([]plan.Change, *install.HubSecret, error) {
	for _, step := range []func(context.Context) error{j.chooseNamespace, j.chooseID, j.claimID} {
		if err := step(ctx); err != nil {
			return nil, nil, err
		}
	}
	secret, err := findSecret(ctx, j.Target, j.SecretKey)
	if err != nil {
		return nil, nil, err
	}
	onHub, hubErr := j.planHub(ctx)
	here, memberErr := j.planMember(ctx, secret)
	drains, drainsErr := j.planDrains(ctx, secret)
	return slices.Concat(onHub, drains, here), secret, cmp.Or(hubErr, drainsErr, memberErr)
}

// Confirm plans again once the changes are made, since what needed none may have been changed meanwhile.
func (j *Join) Confirm(ctx context.Context) (err error) {
	j.HubSecret, err = j.FindHubSecret(ctx)
	if err != nil {
		return err
	}
	left, _, err := j.Plan(ctx)
	if err == nil && len(left) > 0 {
		return fmt.Errorf("something was changed meanwhile, so run this again: it has yet to %s %s", left[0].Action, left[0].Object)
	}
	return err
}

func (j *Join) chooseID(ctx context.Context) (err error) {
	j.ID, err = chooseID(ctx, j.Target, j.ID)
	return err
}

// chooseID refuses one that differs from the ID that the cluster has.
func chooseID(ctx context.Context, t install.Target, wanted string) (string, error) {
	known, err := ownID(ctx, t)
	if err != nil {
		return "", err
	}
	id := strings.ToLower(cmp.Or(wanted, known))
	if known != "" && id != known {
		return "", fmt.Errorf("this cluster is %s already: to change its ID, uninstall the chart and run `kubectl clusterset leave` first", known)
	}
	return hub.ClusterID(ctx, t.Cluster, id, logs.Logger{})
}

// claimID refuses an ID that the hub has for another cluster.
func (j *Join) claimID(ctx context.Context) (err error) {
	j.member, err = readMember(ctx, j.Hub, j.ID)
	if err != nil {
		return err
	}
	if len(j.member.account.Users) > 0 {
		return fmt.Errorf(
			"%s has a federated identity, and needs no token: to give it one, first run `kubectl clusterset invite %[1]s --user=`",
			j.ID,
		)
	}
	if err := j.member.checkFree(ctx, j.Target); err != nil {
		return err
	}
	uid, err := clusterUID(ctx, j.Target)
	j.account = j.member.account.JoinedBy(uid)
	return err
}

// planDrains gives a hub that the member moves to the drains that it knows from the last one.
// A hub at the same place knows better than the member, unless it was rebuilt and has no members yet.
func (j *Join) planDrains(ctx context.Context, secret *install.HubSecret) (changes []plan.Change, err error) {
	way, err := j.podsWay(secret.Credential)
	if err != nil {
		return nil, err
	}
	controller, err := survey.ReadController(ctx, j.Target)
	isMoving := controller.Seen.Hub != "" && controller.Seen.Hub != kube.Place(way.Server, j.Hub.Namespace)
	if !isMoving && (j.isAgain() || len(j.member.state.Members) > 0) {
		return nil, nil
	}
	known := maps.Collect(maps.All(controller.Seen.ServiceDrains))
	for id, standing := range controller.Seen.Members {
		known[hub.Subject(id)] = standing.Drain
	}
	for _, subject := range slices.Sorted(maps.Keys(known)) {
		mark := j.member.state.MarkOf(subject)
		if known[subject].Stamp > mark.Stamp && (known[subject].Drained || mark.Drained) {
			mark.Drain = known[subject]
			store := func(ctx context.Context) error { return mark.Store(ctx, j.Hub) }
			changes = append(changes, plan.Change{Action: "mark", Object: mark.String() + " on the hub, as on the last one", Apply: store})
		}
	}
	return changes, err
}

func (j *Join) planMember(ctx context.Context, secret *install.HubSecret) ([]plan.Change, error) {
	planned := plan.Objects{Client: j.Cluster}
	planCRDs(ctx, &planned)
	hubSystem, hubErr := j.Hub.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	plannedForHub := string(hubSystem.UID) == j.account.ClusterUID && secret.Key.Namespace == j.Hub.Namespace
	if !plannedForHub {
		planned.Create(ctx, plan.Namespace(secret.Key.Namespace))
	}
	propertiesErr := j.planProperties(ctx, &planned, hubSystem.UID)
	credential, err := j.planCredential(ctx, secret)
	return append(planned.Changes, credential...), cmp.Or(planned.Err, hubErr, propertiesErr, err)
}

func planCRDs(ctx context.Context, planned *plan.Objects) {
	for _, text := range [][]byte{crd.ServiceExportCRD, crd.ServiceImportCRD} {
		object := &unstructured.Unstructured{}
		planned.Err = cmp.Or(planned.Err, yaml.Unmarshal(text, object))
		planned.Create(ctx, object)
	}
}
