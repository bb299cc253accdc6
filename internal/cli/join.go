package cli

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
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/mcs-api/config/crd"
	"sigs.k8s.io/yaml"
)

// defaultNamespace is where the docs install the chart.
const defaultNamespace = "clusterset"

// joining is one run of `join`.
type joining struct {
	*session
	*joinOptions

	hub      *kube.Client
	accounts []account.Account
	account  account.Account
	again    bool // the cluster has joined this hub before
}

type joinOptions struct {
	id, server, secretName string
	life                   time.Duration
	ledger                 bool
	consent                plan.Consent
	flags                  *pflag.FlagSet // tells which were given
}

func (o *joinOptions) AddFlags(flags *pflag.FlagSet) {
	o.flags = flags
	flags.StringVar(&o.id, "cluster-id", "", "This cluster's ID; by default the one that it has joined with, or its ClusterProperty's")
	flags.StringVar(&o.server, "hub-server", "", "The URL at which this cluster's pods reach the hub, if not the kubeconfig's")
	flags.StringVar(&o.secretName, "secret", "", "The Secret for the credential; by default the install's, or else hub")
	flags.DurationVar(&o.life, "token-duration", 24*time.Hour, "The life of each token; the hub may shorten it")
	flags.BoolVar(&o.ledger, "ledger", true, "Grant the hub's IPAddresses, which only the plugin's hub option needs")
	o.consent.AddFlags(flags)
}

func (o *joinOptions) Validate([]string) error {
	if o.life < account.ShortestLife || o.life > account.LongestLife {
		return fmt.Errorf("--token-duration is %s: choose from %s to %s", o.life, account.ShortestLife, account.LongestLife)
	}
	if o.server != "" && !strings.HasPrefix(o.server, "https://") {
		return fmt.Errorf("--hub-server %s: write https://HOST:PORT", model.Quote(o.server))
	}
	return nil
}

func (o *joinOptions) Run(ctx context.Context, s *session) error {
	j := &joining{session: s, joinOptions: o}
	for _, step := range []func(context.Context) error{j.chooseHub, j.chooseID, j.claimID} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	secret, err := j.findSecret(ctx)
	if err != nil {
		return err
	}
	onHub, hubErr := j.planHub(ctx)
	here, memberErr := j.planMember(ctx, secret)
	if err := cmp.Or(hubErr, memberErr); err != nil {
		return err
	}
	if err := o.consent.CarryOut(ctx, s.out, slices.Concat(onHub, here)); err != nil {
		return err
	}
	if len(secret.MountedBy) == 0 && !o.consent.IsDryRun() {
		s.out.Say("Now install the chart, with your image, and run `kubectl clusterset enable`:")
		s.out.Say("  helm install clusterset deploy/chart --namespace %s --set clusterID=%s --set hub.secretName=%s "+
			"--set controller.enabled=true --set allocate.mode=service", secret.Key.Namespace, j.id, secret.Key.Name)
	}
	return nil
}

func (j *joining) chooseHub(ctx context.Context) (err error) {
	j.hub, err = j.administerHub(ctx)
	if err != nil {
		return err
	}
	if j.hub.Namespace == metav1.NamespaceDefault && j.hubNamespace == "" && !j.isInstalledHub(j.hub.Host) {
		stored, err := hub.ReadMembers(ctx, j.hub)
		if err != nil {
			return err
		}
		if len(stored.Members) == 0 { // members read all of the hub's namespace, so it should be one of their own
			j.hub = j.hub.In(defaultNamespace)
		}
	}
	if !model.IsLabel(j.hub.Namespace) {
		return fmt.Errorf("%s is not a namespace's name", model.Quote(j.hub.Namespace))
	}
	return nil
}

func (j *joining) chooseID(ctx context.Context) error {
	known, err := j.ownID(ctx)
	if err != nil {
		return err
	}
	j.id = strings.ToLower(cmp.Or(j.id, known))
	if known != "" && j.id != known {
		return fmt.Errorf("this cluster is %s already: to change its ID, uninstall the chart and run `kubectl clusterset leave` first", known)
	}
	j.id, err = controller.ClusterID(ctx, j.Cluster, j.id, logs.Logger{})
	return err
}

// claimID refuses an ID that the hub has for another cluster.
func (j *joining) claimID(ctx context.Context) error {
	existing, err := readMembership(ctx, j.hub, j.id)
	if err != nil {
		return err
	}
	err = existing.checkOwn(ctx, j.session)
	if errors.Is(err, errOtherCluster) {
		return fmt.Errorf("%w: choose another ID or, if that cluster is gone for good, run `kubectl clusterset forget %s` first", err, j.id)
	}
	if err != nil {
		return err
	}
	clusterUID, err := j.clusterUID(ctx)
	if err != nil {
		return err
	}
	j.accounts = existing.accounts
	j.account = existing.account.JoinedBy(clusterUID)
	j.again = existing.account.ClusterUID != ""
	return nil
}

func (j *joining) planHub(ctx context.Context) ([]plan.Change, error) {
	planned := plan.Objects{Client: j.hub, Whose: "the hub's "}
	planned.Create(ctx, plan.Namespace(j.hub.Namespace))
	own, err := j.account.Objects()
	if err != nil {
		return nil, err
	}
	for _, object := range own {
		switch {
		case !account.IsForLedger(object):
			planned.Ensure(ctx, object)
		case j.again && !j.flags.Changed("ledger"): // it stays as it was chosen then
		case j.ledger:
			planned.Ensure(ctx, object)
		default:
			planned.Delete(ctx, object)
		}
	}
	// An older chart's policy would let its other accounts write this member's exports.
	for _, other := range j.accounts {
		if !other.FromChart || other.ID == j.id || hub.CheckMemberID(other.ID) != nil {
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

func (j *joining) planMember(ctx context.Context, secret *install.HubSecret) ([]plan.Change, error) {
	planned := plan.Objects{Client: j.Cluster}
	for _, text := range [][]byte{crd.ServiceExportCRD, crd.ServiceImportCRD} {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(text, object); err != nil {
			return nil, err
		}
		planned.Create(ctx, object)
	}
	hubSystem, hubErr := j.hub.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	plannedForHub := string(hubSystem.UID) == j.account.ClusterUID && secret.Key.Namespace == j.hub.Namespace
	if !plannedForHub {
		planned.Create(ctx, plan.Namespace(secret.Key.Namespace))
	}
	credential, err := j.planCredential(ctx, secret)
	return append(planned.Changes, credential...), cmp.Or(planned.Err, hubErr, err)
}
