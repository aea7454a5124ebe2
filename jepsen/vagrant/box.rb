# The Vagrantfile inside the box that build-box.sh makes: what an emulated machine needs.
Vagrant.configure("2") do |config|
  config.vm.boot_timeout = 600
  config.ssh.private_key_path = File.join(__dir__, "key")
  config.ssh.insert_key = false

  config.vm.provider :libvirt do |libvirt|
    libvirt.driver = "qemu"
    libvirt.cpu_mode = "custom"
    libvirt.cpu_model = "qemu64"
    libvirt.graphics_type = "none"
    libvirt.video_type = "none"
    libvirt.kernel = File.join(__dir__, "vmlinuz")
    libvirt.initrd = File.join(__dir__, "initrd.img")
    libvirt.cmd_line = "root=/dev/vda rootfstype=ext4 rw console=ttyS0 quiet net.ifnames=0 mitigations=off"
  end
end
