project('parts', 'c', default_options: ['werror=true'])
add_project_arguments('--offload-arch=gfx1100', language: 'c')
executable('main', 'main.c', link_with: [static_library('static', 'static.c'), shared_library('shared', 'shared.c')])
