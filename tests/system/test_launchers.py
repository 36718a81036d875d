"""The environment that MPI's launchers are given."""

from nodeproof.system import launchers


def test_local_ranks_drop_the_outer_job_but_keep_the_installation(monkeypatch):
    outer = {"HYDRA_BOOTSTRAP", "I_MPI_HYDRA_HOST_FILE", "PRTE_MCA_prte_default_hostfile"}
    outer |= {"PMIX_NAMESPACE", "PMI_FD", "SLURM_JOB_ID"}
    site = {"PMIX_INSTALL_PREFIX", "PMIX_MCA_gds", "OPAL_PREFIX"}
    for name in outer | site:
        monkeypatch.setenv(name, "1")
    assert (outer | site) & set(launchers.local_environment(2)) == site
