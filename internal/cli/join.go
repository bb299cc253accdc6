package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/account"
	"github.com/clusterset/clusterset/internal/cli/membership"
	"github.com/clusterset/clusterset/internal/cli/plan"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/spf13/pflag"
)

type joinOptions struct {
	membership.Join
	consent plan.Consent
	flags   *pflag.FlagSet // tells which were given
}

func (o *joinOptions) AddFlags(flags *pflag.FlagSet) {
	o.flags = flags
	flags.StringVar(&o.ID, "cluster-id", "", "This cluster's ID; by default the one that it has joined with, or its ClusterProperty's")
	flags.StringVar(&o.Server, "hub-server", "", "The URL at which this cluster's pods reach the hub, if not the kubeconfig's")
	flags.StringVar(&o.SecretKey.Name, "secret", "", "The Secret for the credential; by default the install's, or else hub")
	flags.DurationVar(&o.Life, "token-duration", 24*time.Hour, "The life of each token; the hub may shorten it")
	flags.BoolVar(&o.Ledger, "ledger", true, "Grant the hub's IPAddresses, which only the plugin's hub option needs")
	o.consent.AddFlags(flags)
}

func (o *joinOptions) Validate([]string) error {
	if o.Life < account.ShortestLife || o.Life > account.LongestLife {
		return fmt.Errorf("--token-duration is %s: choose from %s to %s", o.Life, account.ShortestLife, account.LongestLife)
	}
	if o.Server != "" && !strings.HasPrefix(o.Server, "https://") {
		return fmt.Errorf("--hub-server %s: write https://HOST:PORT", model.Quote(o.Server))
	}
	return nil
}

func (o *joinOptions) Run(ctx context.Context, s *session) (err error) {
	s.Hub, err = s.administerHub(ctx)
	if err != nil {
		return err
	}
	o.Target = s.Target
	o.HubConfig = s.hubConfig
	o.MayMoveHub = s.hubNamespace == "" && !s.isInstalledHub(s.Hub.Host)
	o.SecretKey.Namespace = s.overrides.Context.Namespace
	o.LifeGiven = o.flags.Changed("token-duration")
	o.LedgerGiven = o.flags.Changed("ledger")
	changes, secret, err := o.Plan(ctx)
	if err != nil {
		return err
	}
	if err := o.consent.Make(ctx, s.out, changes); err != nil || o.consent.IsDryRun() {
		return err
	}
	if len(changes) > 0 {
		if err := o.Confirm(ctx); err != nil {
			return err
		}
		s.out.Say("Done.")
	}
	if len(secret.MountedBy) == 0 {
		s.out.Say("Now install the chart, with your image, and run `kubectl clusterset enable`:")
		s.out.Say("  helm install clusterset deploy/chart --namespace %s %s %s --set controller.enabled=true --set allocate.mode=service",
			secret.Key.Namespace, helmValue("clusterID", o.ID), helmValue("hub.secretName", secret.Key.Name))
	}
	return nil
}

// helmValue keeps Helm from reading a name such as 7 or true as a value of another type.
func helmValue(key, name string) string {
	_, notNumber := strconv.Atoi(name)
	if errors.Is(notNumber, strconv.ErrSyntax) && !slices.Contains([]string{"true", "false", "null"}, name) {
		return "--set " + key + "=" + name
	}
	return "--set-string " + key + "=" + name
}
