package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/controller"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/mcs-api/config/crd"
	"sigs.k8s.io/yaml"
)

// Join is one run of `join`. Its Hub is the one to join, with the operator's access.
type Join struct {
	install.Target
	HubConfig *rest.Config // the operator's
	// MayMoveHub says that nothing has named the hub's namespace, so a new hub gets one of its own.
	MayMoveHub bool

	ID        string    // Plan fills it in if it is ""
	Server    string    // at which pods reach the hub, or ""
	SecretKey model.Key // as far as the operator has named it
	Life      time.Duration
	Ledger    bool
	// A repeated `join` keeps what was chosen earlier, unless the operator has given it again.
	LifeGiven, LedgerGiven bool

	accounts []account.Account
	account  account.Account
	again    bool // the cluster has joined this hub before
}

// Plan returns the changes on the hub and in the member, and the Secret that gets the credential.
func (j *Join) Plan(ctx context.Context) ([]plan.Change, *install.HubSecret, error) {
	for _, step := range []func(context.Context) error{j.chooseNamespace, j.chooseID, j.claimID} {
		if err := step(ctx); err != nil {
			return nil, nil, err
		}
	}
	secret, err := j.findSecret(ctx)
	if err != nil {
		return nil, nil, err
	}
	onHub, hubErr := j.planHub(ctx)
	here, memberErr := j.planMember(ctx, secret)
	return slices.Concat(onHub, here), secret, cmp.Or(hubErr, memberErr)
}

// Confirm plans again once the changes are made, since what needed none may have been changed meanwhile.
func (j *Join) Confirm(ctx context.Context) (err error) {
	j.HubSecret, err = j.FindHubSecret(ctx)
	if err != nil {
		return err
	}
	j.LifeGiven = false // the hub may have shortened it
	left, _, err := j.Plan(ctx)
	if err == nil && len(left) > 0 {
		return fmt.Errorf("something was changed meanwhile, so run this again: it has yet to %s %s", left[0].Action, left[0].Object)
	}
	return err
}

func (j *Join) chooseID(ctx context.Context) error {
	known, err := ownID(ctx, j.Target)
	if err != nil {
		return err
	}
	j.ID = strings.ToLower(cmp.Or(j.ID, known))
	if known != "" && j.ID != known {
		return fmt.Errorf("this cluster is %s already: to change its ID, uninstall the chart and run `kubectl clusterset leave` first", known)
	}
	j.ID, err = controller.ClusterID(ctx, j.Cluster, j.ID, logs.Logger{})
	return err
}

// claimID refuses an ID that the hub has for another cluster.
func (j *Join) claimID(ctx context.Context) error {
	existing, err := readMember(ctx, j.Hub, j.ID)
	if err != nil {
		return err
	}
	err = existing.checkOwn(ctx, j.Target)
	if errors.Is(err, errOtherCluster) {
		return fmt.Errorf("%w: choose another ID or, if that cluster is gone for good, run `kubectl clusterset forget %s` first", err, j.ID)
	}
	if err != nil {
		return err
	}
	uid, err := clusterUID(ctx, j.Target)
	if err != nil {
		return err
	}
	j.accounts = existing.accounts
	j.account = existing.account.JoinedBy(uid)
	j.again = existing.account.ClusterUID != ""
	return nil
}

func (j *Join) planHub(ctx context.Context) ([]plan.Change, error) {
	planned := plan.Objects{Client: j.Hub, Whose: "the hub's "}
	planned.Create(ctx, plan.Namespace(j.Hub.Namespace))
	own, err := j.account.Objects()
	if err != nil {
		return nil, err
	}
	for _, object := range own {
		switch {
		case !account.IsForLedger(object):
			planned.Ensure(ctx, object)
		case j.again && !j.LedgerGiven: // it stays as it was chosen then
		case j.Ledger:
			planned.Ensure(ctx, object)
		default:
			planned.Delete(ctx, object)
		}
	}
	// An older chart's policy would let its other accounts write this member's exports.
	for _, other := range j.accounts {
		if !other.FromChart || other.ID == j.ID || hub.CheckMemberID(other.ID) != nil {
			continue
		}
		theirs, err := other.Objects()
		if err != nil {
			return nil, err
		}
		for _, object := range theirs {
			if account.IsPolicy(object) {
				planned.Create(ctx, object)
			}
		}
	}
	return planned.Changes, planned.Err
}

func (j *Join) planMember(ctx context.Context, secret *install.HubSecret) ([]plan.Change, error) {
	planned := plan.Objects{Client: j.Cluster}
	for _, text := range [][]byte{crd.ServiceExportCRD, crd.ServiceImportCRD} {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(text, object); err != nil {
			return nil, err
		}
		planned.Create(ctx, object)
	}
	hubSystem, hubErr := j.Hub.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	plannedForHub := string(hubSystem.UID) == j.account.ClusterUID && secret.Key.Namespace == j.Hub.Namespace
	if !plannedForHub {
		planned.Create(ctx, plan.Namespace(secret.Key.Namespace))
	}
	propertiesErr := j.planProperties(ctx, &planned, hubSystem.UID)
	credential, err := j.planCredential(ctx, secret)
	return append(planned.Changes, credential...), cmp.Or(planned.Err, hubErr, propertiesErr, err)
}
