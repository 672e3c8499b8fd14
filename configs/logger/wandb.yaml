# metrics.csv is always written.
mode: auto # online with a login, else offline; or online, offline, disabled
project: ${oc.env:WANDB_PROJECT,superwriter}
entity: null
name: null
group: null
tags: []
